"""When does optimism pay on a budget? A study of the question with which Neumann et al. (2014) end."""
