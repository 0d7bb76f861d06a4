"""Questions about a cluster that is changed a little. Each asks the engine, and holds no scheduling rule."""
