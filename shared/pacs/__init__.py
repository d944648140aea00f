"""Studies from a PACS, and results back into it, over DICOMweb."""
