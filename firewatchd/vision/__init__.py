"""Image operations that need no inference session: prefilter, proposals, crops, NMS, A-SVM."""
