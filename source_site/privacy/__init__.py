"""Evidence for the privacy auditor: measured leakage, and the accounts of private runs."""
