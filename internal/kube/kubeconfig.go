package kube

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Retarget returns the current context of a kubeconfig alone, pointed at server, with cluster, user and context all
// called name.
func Retarget(kubeconfig []byte, name, server string) ([]byte, error) {
	config, err := currentOnly(kubeconfig)
	if err != nil {
		return nil, err
	}
	current := config.Contexts[config.CurrentContext]
	cluster, user := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo]
	cluster.Server, current.Cluster, current.AuthInfo = server, name, name
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: current},
		CurrentContext: name,
	})
}

// CheckServer refuses a URL at which no client certificate could reach an API server.
func CheckServer(server string) error {
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.Path != "" && u.Path != "/" || u.RawQuery+u.Fragment != "" {
		return errors.New("--server takes https://HOST or https://HOST:PORT, and nothing else")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return fmt.Errorf("--server has the port %s, which is not from 1 to 65535", u.Port())
	}
	return nil
}

// Merge puts the current context of a kubeconfig, with its cluster and user, into the user's own, and returns the
// file that holds it. The context becomes the current one only if there is none.
func Merge(kubeconfig []byte) (path string, err error) {
	ours, err := currentOnly(kubeconfig)
	if err != nil {
		return "", err
	}
	files := clientcmd.NewDefaultPathOptions()
	theirs, err := files.GetStartingConfig()
	if err != nil {
		return "", fmt.Errorf("read your kubeconfig: %w", err)
	}
	name := ours.CurrentContext
	current := ours.Contexts[name]
	cluster, user := ours.Clusters[current.Cluster], ours.AuthInfos[current.AuthInfo]

	// KUBECONFIG may list several files. An entry is replaced where it is, or the old one would go on hiding it.
	path = files.GetDefaultFilename()
	if old := theirs.Contexts[name]; old != nil {
		path, current.Namespace = old.LocationOfOrigin, old.Namespace
	}
	current.LocationOfOrigin, cluster.LocationOfOrigin, user.LocationOfOrigin = path, path, path
	if old := theirs.Clusters[current.Cluster]; old != nil {
		cluster.LocationOfOrigin = old.LocationOfOrigin
	}
	if old := theirs.AuthInfos[current.AuthInfo]; old != nil {
		user.LocationOfOrigin = old.LocationOfOrigin
	}
	theirs.Contexts[name], theirs.Clusters[current.Cluster], theirs.AuthInfos[current.AuthInfo] = current, cluster, user
	if theirs.CurrentContext == "" {
		theirs.CurrentContext = name
	}
	if err := clientcmd.ModifyConfig(files, *theirs, false); err != nil {
		return "", fmt.Errorf("write your kubeconfig: %w", err)
	}
	return path, nil
}

func currentOnly(kubeconfig []byte) (*clientcmdapi.Config, error) {
	config, err := clientcmd.Load(kubeconfig)
	if err == nil {
		err = clientcmdapi.MinifyConfig(config)
	}
	if err == nil && (len(config.Clusters) == 0 || len(config.AuthInfos) == 0) {
		err = errors.New("its current context lacks a cluster or a user")
	}
	if err != nil {
		return nil, fmt.Errorf("read the cluster's kubeconfig: %w", err)
	}
	return config, nil
}
