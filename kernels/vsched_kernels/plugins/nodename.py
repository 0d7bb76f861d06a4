"""NodeName passes every node for a pod without spec.nodeName, and a pod that has one is not pending."""
