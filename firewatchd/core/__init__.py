"""The values that cross folders."""
