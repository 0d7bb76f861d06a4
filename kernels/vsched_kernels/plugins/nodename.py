"""NodeName has no hooks: it passes every node for a pod without spec.nodeName, and no other is pending."""
