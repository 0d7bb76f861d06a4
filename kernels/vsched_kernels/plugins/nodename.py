"""NodeName has no hooks. It refuses nodes only to a pod with spec.nodeName, which is never pending."""
