"""`calibrate`: a judge, measured against labels that the user trusts."""
