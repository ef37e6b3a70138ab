package agent

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Report is what kubeadm left on a node. kubeadm.Status describes the fields that it shares.
type Report struct {
	CgroupV1, Busy bool
	// Began is nil on a node with no mark.
	Began               *string
	Done, HasKubeconfig bool

	KubeletActive  bool
	KubeletStarted time.Time
	// KubeletPath is the program that the kubelet's link points to.
	KubeletPath               string
	APIServerImage, EtcdImage string
	EtcdNeverRan              bool

	Record       Record
	Drifted      []string
	Certificates []Certificate
	Credentials  Credentials
	Keys         KeyFiles
}

// Certificate is what Strake needs to know of one.
type Certificate struct {
	Name      string
	NotAfter  time.Time
	Authority bool
	// InGroup marks a certificate that makes its holder a member of a group.
	InGroup bool
}

// Credentials open the API and etcd on a control plane. All are PEM but Admin, a kubeconfig.
type Credentials struct {
	Admin, CA                 []byte
	EtcdCA, EtcdCert, EtcdKey []byte
}

// awaitStatus reads the status once any kubeadm that an earlier call started has ended.
func (h handlers) awaitStatus(ctx context.Context, _ rpc.None) (report Report, err error) {
	err = h.inSession(Setup{}, func(*session) (err error) {
		report, err = h.readStatus(ctx, rpc.None{})
		return err
	})
	return report, err
}

// readStatus takes no lock and changes nothing.
func (h handlers) readStatus(ctx context.Context, _ rpc.None) (Report, error) {
	r := Report{CgroupV1: !exists("/sys/fs/cgroup/cgroup.controllers")}
	if !exists(stateDir) {
		return r, nil
	}
	r.Busy = exists(WorkDir)
	if exists(beganMark) {
		r.Began = new(string(readTrimmed(beganMark)))
	}
	r.Done, r.HasKubeconfig = exists(doneMark), exists(kubeletKubeconfig)
	r.Record = Record{Kubelet: string(readTrimmed(kubeletValues)), ControlPlane: string(readTrimmed(controlPlaneValues))}
	kubelet, err := h.systemd.Unit(ctx, kubeletUnit)
	if err != nil {
		return Report{}, err
	}
	r.KubeletActive, r.KubeletStarted = kubelet.ActiveState == "active", kubelet.ActiveSince
	r.KubeletPath, _ = os.Readlink(linksDir + "/kubelet")
	if r.Drifted, err = drifted(); err != nil {
		return Report{}, err
	}
	r.Credentials.CA = readTrimmed(PKIDir + "/ca.crt")
	r.addCertificate("ca", r.Credentials.CA)
	r.addCertificate("kubelet-client", readTrimmed(kubeletCertificate))
	if exists(controlPlaneValues) {
		r.readControlPlane(ctx)
	}
	slices.SortFunc(r.Certificates, func(a, b Certificate) int { return strings.Compare(a.Name, b.Name) })
	return r, nil
}

// readTrimmed returns nothing for a file that cannot be read.
func readTrimmed(path string) []byte {
	content, _ := os.ReadFile(path)
	return bytes.TrimSpace(content)
}

// drifted lists the files that differ from their copies, sorted.
func drifted() ([]string, error) {
	var files []string
	err := filepath.WalkDir(copiesDir, func(path string, entry fs.DirEntry, err error) error {
		// A node has no copies until it has joined, and a reset may be removing them.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		// A name with a dot in front is that of a copy which is still being written.
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		if file := strings.TrimPrefix(path, copiesDir); !sameContent(path, file) {
			files = append(files, file)
		}
		return nil
	})
	if lostKeys() {
		files = append(files, KeysPath)
	}
	slices.Sort(files)
	return files, err
}

func (r *Report) readControlPlane(ctx context.Context) {
	r.APIServerImage, r.EtcdImage = firstImage(ManifestPath(apiServer)), firstImage(EtcdManifest)
	r.EtcdNeverRan = slices.Contains(r.Drifted, EtcdManifest) && exists(EtcdManifest) && etcdNeverRan(ctx)
	r.Keys = readKeyFiles()
	r.Credentials.Admin = readTrimmed(kubeDir + "/admin.conf")
	r.Credentials.EtcdCA = readTrimmed(PKIDir + "/etcd/ca.crt")
	r.Credentials.EtcdCert = readTrimmed(PKIDir + "/etcd/healthcheck-client.crt")
	r.Credentials.EtcdKey = readTrimmed(PKIDir + "/etcd/healthcheck-client.key")
	for _, name := range []string{
		"apiserver", "apiserver-kubelet-client", "apiserver-etcd-client", "front-proxy-ca", "front-proxy-client",
		"etcd/ca", "etcd/server", "etcd/peer", "etcd/healthcheck-client",
	} {
		r.addCertificate(name, readTrimmed(PKIDir+"/"+name+".crt"))
	}
	for _, name := range []string{"admin.conf", "super-admin.conf", "controller-manager.conf", "scheduler.conf"} {
		r.addCertificate(name, embedded(readTrimmed(kubeDir+"/"+name), "certificate"))
	}
}

// addCertificate adds the first certificate in text, if it has one that can be read.
func (r *Report) addCertificate(name string, text []byte) {
	block, rest := pem.Decode(text)
	for block != nil && block.Type != "CERTIFICATE" {
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return
	}
	if parsed, err := x509.ParseCertificate(block.Bytes); err == nil {
		r.Certificates = append(r.Certificates, Certificate{
			Name: name, NotAfter: parsed.NotAfter, Authority: parsed.IsCA, InGroup: len(parsed.Subject.Organization) > 0,
		})
	}
}
