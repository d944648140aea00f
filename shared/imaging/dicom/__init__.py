"""DICOM files: their headers, their pixels, and the studies that they form."""
