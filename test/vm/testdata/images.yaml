# Names the machine images that the tests copy into the guest. `make test-vm` builds them with it.
apiVersion: strake/v1
kind: Cluster
name: images
provider:
  local: {egress: false}
kubernetes: {install: false}
pools:
  default: {count: 1}
  bare: {count: 1, image: debian-13-bare}
