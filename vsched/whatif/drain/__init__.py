"""What happens to pods when nodes are drained, lost or tainted."""
