"""Off-policy evaluation: what a policy would earn, judged from episodes that others ran."""
