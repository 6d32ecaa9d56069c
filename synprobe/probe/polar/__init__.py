"""The polar probe (Diego-Simón et al. 2024): one linear map, under which an edge's length says
that it is an edge, and its direction gives its relation and its head."""
