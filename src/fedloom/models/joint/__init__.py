"""The parts of a vertical model with hidden labels, and the joint score of any vertical one."""
