"""Reads kubeconfigs, and gets tokens and certificates, as kubectl does.

`tests/live/api/test_like_kubectl.py` runs the real kubectl beside this. The Python clients of Kubernetes are
not used, since each reads some kubeconfigs otherwise than kubectl.
"""
