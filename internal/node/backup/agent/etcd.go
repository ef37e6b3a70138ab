package agent

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	kubeadm "github.com/strake-k8s/strake/internal/node/kubeadm/agent"
)

// member is this control plane's etcd, through its JSON gateway. etcd's own client would double the program's size.
type member struct {
	url       string
	transport *http.Transport
}

func connect(url string, c kubeadm.Credentials) (member, error) {
	pair, err := tls.X509KeyPair(c.EtcdCert, c.EtcdKey)
	if err != nil {
		return member{}, fmt.Errorf("read the client certificate for etcd: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.EtcdCA)
	return member{url, &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
		TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: 30 * time.Second, DisableKeepAlives: true,
	}}, nil
}

// keyRange is the body of every request. Calls other than a range get it empty.
type keyRange struct {
	Key   []byte `json:"key,omitempty"`
	End   []byte `json:"range_end,omitempty"`
	Limit int    `json:"limit,omitempty"`
}

func (m member) post(ctx context.Context, path string, body keyRange) (io.ReadCloser, error) {
	data, _ := json.Marshal(body) // Bytes and numbers always encode.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.url+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	reply, err := m.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("ask etcd: %w", err)
	}
	if reply.StatusCode == http.StatusOK {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	var failure struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(reply.Body, 4096)).Decode(&failure) // The status may have to do.
	return nil, fmt.Errorf("etcd answers %s to %s: %s", reply.Status, path, failure.Message)
}

func ask[Answer any](ctx context.Context, m member, path string, body keyRange) (answer Answer, err error) {
	reply, err := m.post(ctx, path, body)
	if err != nil {
		return answer, err
	}
	defer reply.Close()
	err = json.NewDecoder(reply).Decode(&answer)
	return answer, err
}

// turn returns this member's place in an order on which all members agree, and their number.
func (m member) turn(ctx context.Context) (place, members int, err error) {
	type id struct{ ID string }
	list, err := ask[struct {
		Header struct {
			Member string `json:"member_id"`
		}
		Members []id
	}](ctx, m, "/v3/cluster/member/list", keyRange{})
	members = max(len(list.Members), 1)
	return len(slices.DeleteFunc(list.Members, func(other id) bool { return other.ID >= list.Header.Member })), members, err
}

func (m member) size(ctx context.Context) (uint64, error) {
	status, err := ask[struct {
		Size uint64 `json:"dbSize,string"`
	}](ctx, m, "/v3/maintenance/status", keyRange{})
	return status.Size, err
}

// claimedNodes returns a line for each Node that has Strake's mark, which stands in it as plain text. It works while the
// API is down. As a read through the quorum, it also brings this member up to date.
func (m member) claimedNodes(ctx context.Context) (lines []byte, _ error) {
	const prefix, end, mark = "/registry/minions/", "/registry/minions0", "strake.dev/machine-id"
	for from := []byte(prefix); ; {
		page, err := ask[struct {
			KVs  []struct{ Key, Value []byte }
			More bool
		}](ctx, m, "/v3/kv/range", keyRange{Key: from, End: []byte(end), Limit: 100})
		if err != nil {
			return nil, fmt.Errorf("this member of etcd is not in a quorum: %w", err)
		}
		for _, node := range page.KVs {
			if from = slices.Concat(node.Key, []byte{0}); bytes.Contains(node.Value, []byte(mark)) {
				lines = fmt.Appendf(lines, "%s\n", node.Key[len(prefix):])
			}
		}
		if !page.More {
			return lines, nil
		}
	}
}

// snapshot streams the database, followed by its SHA-256.
func (m member) snapshot(ctx context.Context, w io.Writer) error {
	reply, err := m.post(ctx, "/v3/maintenance/snapshot", keyRange{})
	if err != nil {
		return err
	}
	defer reply.Close()
	for parts := json.NewDecoder(reply); ; {
		var part struct {
			Result struct{ Blob []byte }
			Error  *struct{ Message string }
		}
		switch err := parts.Decode(&part); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("take a snapshot of etcd: %w", err)
		case part.Error != nil:
			return errors.New("take a snapshot of etcd: " + part.Error.Message)
		}
		if _, err := w.Write(part.Result.Blob); err != nil {
			return err
		}
	}
}
