"""Training under differential privacy, with the patient as the unit.

Patients reach the exported model by two routes only: `Curator.total` and `descend`. Each clips
what one patient adds to a sum, and adds noise. All else is public, or computed from those sums.
"""
