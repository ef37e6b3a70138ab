package agent

import "testing"

func TestImagesGetContainerdsNames(t *testing.T) {
	for image, want := range map[string]string{
		"etcd:3":                           "docker.io/library/etcd:3",
		"mine/etcd:3":                      "docker.io/mine/etcd:3",
		"localhost/etcd:3":                 "localhost/etcd:3",
		"registry.k8s.io/etcd:3@sha256:ab": "registry.k8s.io/etcd@sha256:ab",
		"mirror:5000/etcd@sha256:ab":       "mirror:5000/etcd@sha256:ab",
	} {
		if got := containerdName(image); got != want {
			t.Errorf("%s gives %s, want %s", image, got, want)
		}
	}
}
