"""Parts of DynamicResources: what claims hold, its explanation and its suggestions."""
