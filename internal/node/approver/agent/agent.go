// Package agent approves a kubelet's request for a serving certificate if it is for that node's own name and addresses.
// It leaves any other unanswered, for a person or another approver, and logs why.
package agent

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/apiclient"
)

const (
	user         = "strake:approver"
	requestsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	// A new node gets its label a moment after it asks, so a request is judged again: often at first, and then seldom.
	tick, slowest = 250 * time.Millisecond, 30 * time.Second
)

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

type requestObject struct {
	Metadata apiclient.Metadata
	Spec     Request
	Status   struct{ Conditions []condition }
}

func (o requestObject) Reduce() (apiclient.Metadata, Request, bool) {
	o.Spec.Version = o.Metadata.ResourceVersion
	return o.Metadata, o.Spec, len(o.Status.Conditions) == 0 && strings.HasPrefix(o.Spec.Username, nodePrefix)
}

// approval is a merge patch. With the version in it, it holds only for the very request that was judged.
type approval struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Status struct {
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

// Run is the agent.
func Run(ctx context.Context, _ []string) error {
	Approver{Connect: apiclient.AsUser(user, apiclient.AnyServer), APIServerCertificate: apiclient.PKIDir + "/apiserver.crt"}.Run(ctx)
	return nil
}

// Approver is the agent with its way to the API.
type Approver struct {
	Connect apiclient.Connect
	// APIServerCertificate is the path of this control plane's.
	APIServerCertificate string
}

// waiting is a request that has been judged, and not approved.
type waiting struct {
	since, next time.Time
	reason      string
}

// Run ends with ctx.
func (a Approver) Run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	requests := apiclient.Follow[requestObject](ctx, apiclient.Source{
		Connect: a.Connect, Path: requestsPath, Fields: "spec.signerName=kubernetes.io/kubelet-serving", Changed: changed,
	})
	for all := map[string]*waiting{}; ctx.Err() == nil; {
		pending := requests.Items()
		maps.DeleteFunc(all, func(name string, _ *waiting) bool { _, open := pending[name]; return !open })
		a.round(ctx, pending, all)
		var again <-chan time.Time
		if len(pending) > 0 {
			again = time.After(tick)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-again:
		}
	}
}

func (a Approver) round(ctx context.Context, pending map[string]Request, all map[string]*waiting) {
	var api *apiclient.Client
	for name, request := range pending {
		if all[name] == nil {
			all[name] = &waiting{since: time.Now()}
		}
		w := all[name]
		if time.Now().Before(w.next) {
			continue
		}
		w.next = time.Now().Add(min(max(tick, time.Since(w.since)/10), slowest))
		if api == nil {
			var err error
			if api, err = a.Connect(); err != nil {
				return
			}
			defer api.Close()
		}
		if err := a.approve(ctx, api, name, request); err != nil && err.Error() != w.reason {
			w.reason = err.Error()
			log.Printf("not approving %s of %s: %s", name, request.Username, w.reason)
		}
	}
}

func (a Approver) approve(ctx context.Context, api *apiclient.Client, name string, request Request) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	node, err := apiclient.Get[Node](ctx, api, "/api/v1/nodes/"+url.PathEscape(strings.TrimPrefix(request.Username, nodePrefix)))
	if err != nil {
		return err
	}
	apiServer, err := readCertificate(a.APIServerCertificate)
	if err != nil {
		return err
	}
	if err := Judge(request, node, apiServer); err != nil {
		return err
	}
	var patch approval
	patch.Metadata.ResourceVersion = request.Version
	patch.Status.Conditions = []condition{{Type: "Approved", Status: "True", Reason: "StrakeApprove", Message: "It is for the node's own name and addresses."}}
	err = apiclient.Send(ctx, api, http.MethodPatch, requestsPath+"/"+url.PathEscape(name)+"/approval", patch)
	// Another control plane may have been first.
	if apiclient.Is(err, http.StatusConflict) {
		return nil
	}
	return err
}

func readCertificate(path string) (*x509.Certificate, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New(path + " holds no certificate")
	}
	return x509.ParseCertificate(block.Bytes)
}
