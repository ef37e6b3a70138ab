package chart

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/registry"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

const (
	downloadTimeout = 5 * time.Minute
	maxDownload     = 256 << 20
)

func (s *Source) download(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	if s.location.Scheme == "oci" {
		return s.pull(ctx, s.location)
	}
	entry, err := s.find(ctx)
	if err != nil {
		return nil, err
	}
	file, err := s.location.JoinPath("/").Parse(entry.URLs[0])
	if err != nil {
		return nil, errors.New("the repository's index has a broken URL for it")
	}
	// Credentials go only to the server that they are for.
	if file.Host == s.location.Host && (file.Scheme == s.location.Scheme || file.Scheme == "oci") && file.User == nil {
		file.User = s.location.User
		if file.RawQuery == "" {
			file.RawQuery = s.location.RawQuery
		}
	}
	if file.Scheme == "oci" {
		return s.pull(ctx, file)
	}
	data, err := Fetch(ctx, file)
	if want := strings.TrimPrefix(entry.Digest, "sha256:"); err == nil && want != "" && digest(data) != want {
		return nil, fmt.Errorf("%s does not have the checksum that the repository's index gives", Public(file))
	}
	return data, err
}

type indexEntry struct {
	Version string   `json:"version"`
	Digest  string   `json:"digest"`
	URLs    []string `json:"urls"`
}

func (s *Source) find(ctx context.Context) (indexEntry, error) {
	data, err := Fetch(ctx, s.location.JoinPath("index.yaml"))
	if err != nil {
		return indexEntry{}, err
	}
	var index struct {
		Entries map[string][]indexEntry `json:"entries"`
	}
	if err := yaml.Unmarshal(data, &index); err != nil || index.Entries == nil {
		return indexEntry{}, errors.New("its index.yaml is not that of a chart repository")
	}
	var others []string
	for _, entry := range index.Entries[s.chart] {
		if SameVersion(entry.Version, s.Version) && len(entry.URLs) > 0 {
			return entry, nil
		}
		others = append(others, entry.Version)
	}
	if len(others) == 0 {
		return indexEntry{}, errors.New("the repository has no chart of that name")
	}
	return indexEntry{}, fmt.Errorf("the repository lacks that version; its list begins %s", strings.Join(others[:min(len(others), 5)], ", "))
}

// Fetch returns what a URL holds. Its error has no credentials.
func Fetch(ctx context.Context, address *url.URL) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	var response *http.Response
	if err == nil {
		response, err = http.DefaultClient.Do(request)
	}
	if err != nil {
		// The outer error quotes the URL with its user and query.
		return nil, fmt.Errorf("%s: %w", Public(address), errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", Public(address), response.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDownload))
}

func (s *Source) pull(ctx context.Context, address *url.URL) ([]byte, error) {
	password, _ := address.User.Password()
	options := []registry.ClientOption{
		registry.ClientOptHTTPClient(&http.Client{Transport: object.Within(ctx, http.DefaultTransport)}),
		registry.ClientOptBasicAuth(address.User.Username(), password),
		// This file never exists, so Helm ignores its own registry settings and falls back on Docker's logins.
		registry.ClientOptCredentialsFile(filepath.Join(filepath.Dir(s.cache), "no-logins.json")),
	}
	if ip, _ := netip.ParseAddr(address.Hostname()); ip.IsLoopback() || address.Hostname() == "localhost" {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	client, err := registry.NewClient(options...)
	if err != nil {
		return nil, err
	}
	reference := address.Host + address.Path
	if !strings.Contains(address.Path, ":") {
		reference += ":" + s.Version
	}
	result, err := client.Pull(reference)
	if err != nil {
		return nil, err
	}
	return result.Chart.Data, nil
}
