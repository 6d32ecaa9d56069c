"""The no-stack action probe (NAP): parser actions from the states of a prefix."""
