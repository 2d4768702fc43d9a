"""The A-SVM's stages: flame-colored candidates, superpixels, 26 features and an SVM."""
