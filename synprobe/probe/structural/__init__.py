"""The structural probe (Hewitt and Manning 2019): a linear map under which the squared distance
between two words' vectors is their distance in the tree."""
