"""Holds rows out the way that a model will be used: on later dates, on new entities, on rows it never met."""
