"""Turn a KubeSchedulerConfiguration into the profiles that the engine runs.

`loader` drives the steps: `older` rewrites old formats as v1, `schema` decodes that, `merge` settles which
plugins run where, and `args` applies their args. The result is a `profile.Config`, which
`releases` fits to a cluster's release of Kubernetes.
"""
