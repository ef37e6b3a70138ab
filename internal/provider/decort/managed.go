package decort

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

//go:embed starter.yaml
var starter string

// Definition returns the provider.
func Definition() provider.Definition { return DefinitionAt(UsualPace()) }

// DefinitionAt returns the provider with another pace, for a simulator.
func DefinitionAt(pace Pace) provider.Definition {
	return provider.Definition{
		Rules: config.Rules{
			Name: "decort", Managed: true,
			Honours: []config.Feature{
				config.FeatureCount, config.FeatureCPU, config.FeatureMemory, config.FeatureRootDisk, config.FeatureUserData,
				config.FeatureStopped, config.FeatureDECORT,
			},
			Allows:   []string{"annotations", "protect", "kubernetes.apiServer.extraSANs", "kubernetes.kubeadm", "kubernetes.drain"},
			Complete: complete,
			Check:    check,
		},
		Starter:     starter,
		Untagged:    true,
		ListingLag:  pace.Lag,
		OpenManaged: func(env provider.Env) (provider.Managed, error) { return open(env, pace) },
		Doctor:      func(ctx context.Context, env provider.Env) []provider.Finding { return doctor(ctx, env, pace) },
	}
}

// managed is a Manager as the commands see it.
type managed struct {
	*Manager

	file   *config.Cluster
	owner  *provider.Owner
	others unrecorded
}

func open(env provider.Env, pace Pace) (*managed, error) {
	d := env.Cluster.Provider.DECORT
	client, err := api.New(api.Settings{
		Mode: api.Mode(d.Authenticator), CA: d.CACertificate, Unverified: d.AllowUnverifiedTLS,
		ControllerURL: cmp.Or(os.Getenv(api.ControllerVariable), d.ControllerURL),
		OAuth2URL:     cmp.Or(os.Getenv(api.OAuth2Variable), d.OAuth2URL),
		Domain:        cmp.Or(os.Getenv(api.DomainVariable), d.Domain),
	}, env.Redactor, pace.Poll)
	if err != nil {
		return nil, err
	}
	m := &managed{Manager: NewManager(specOf(env.Cluster), client, env.State, pace), file: env.Cluster, owner: env.Owner}
	m.deleteFirst = func(pool string) string { return "`--replace " + pool + "` removes the old workers first" }
	return m, nil
}

func doctor(ctx context.Context, env provider.Env, pace Pace) []provider.Finding {
	// Without a cluster file there is no account to check.
	if env.Cluster == nil {
		return nil
	}
	finding := provider.Finding{Subject: "DECORT's API"}
	m, err := open(env, pace)
	if err == nil {
		err = m.reading(ctx, func(ctx context.Context) error {
			_, err := m.client.ResourceGroup(ctx, m.ResourceGroup)
			return err
		})
	}
	if err != nil {
		finding.Detail, finding.Remedy = fmt.Sprintf("cannot read resource group %d", env.Cluster.Provider.DECORT.ResourceGroupID), env.Redactor.Redact(err.Error())
	} else {
		finding.Detail = fmt.Sprintf("logged in at %s, and resource group %d is there", m.client.Controller(), m.ResourceGroup)
	}
	return []provider.Finding{finding}
}

func (m *managed) Observe(ctx context.Context, request provider.Request) (provider.Observation, error) {
	m.ClusterID = m.owner.ID
	// The list comes first, so that Survey has found any cluster in it that a lost create made.
	var all []api.Listing
	err := m.reading(ctx, func(ctx context.Context) (err error) {
		all, err = m.client.Clusters(ctx)
		return err
	})
	if err == nil {
		err = m.Survey(ctx)
	}
	if err != nil {
		return provider.Observation{}, err
	}
	m.claim(all)
	if request.Until.Reaches(engine.Kubernetes) {
		m.drain = m.drainWorkers
	}
	seen := provider.Observation{Place: m.Place(), RecordedPlace: placeOf(m.record().Controller), KubernetesVersion: m.item().Version}
	// DECORT has no idempotency tokens. A cluster can still be unlisted only if its create returned no task.
	if r := m.record(); r.Building == nil || r.ID != 0 || r.Task != "" || r.Building.Failure != "" {
		for _, address := range engine.Intents.Keys(m.store) {
			intent, _ := engine.Intents.Get(m.store, address)
			seen.Tokens = append(seen.Tokens, intent.Token)
		}
	}
	return seen, nil
}

func (m *managed) Plan(request provider.Request) (provider.Changes, error) {
	if err := m.checkState(); err != nil {
		return provider.Changes{}, err
	}
	changes, err := m.Manager.Plan(request)
	if changes.Bill = m.bill(request, changes); request.Destroy {
		return changes, err
	}
	m.showExposure(&changes)
	if foreign := m.others.foreign; len(foreign) > 0 && (changes.Fresh || !m.live()) {
		return changes, fmt.Errorf("resource group %d already has a cluster called %s, with the id %d, which is not this one. "+
			"If it is yours, `strake state recover` takes it over; if not, set provider.decort.name", m.ResourceGroup, m.Name, foreign[0].ID)
	}
	if binned := m.others.binned; len(binned) > 0 && m.seen.gone() {
		changes.Warnings = append(changes.Warnings, fmt.Sprintf("the recycle bin has a cluster called %s, with the id %d. "+
			"To restore it in place of making a new one, run `strake state recover` first", binned[len(binned)-1].Name, binned[len(binned)-1].ID))
	}
	return changes, err
}

func (m *managed) Kubeconfig(ctx context.Context, as provider.Identity) (kubeconfig []byte, err error) {
	if as != (provider.Identity{}) {
		return nil, errors.New("a kubeconfig from DECORT has no profile or role: it is the one that the platform made")
	}
	var text string
	err = m.reading(ctx, func(ctx context.Context) error {
		now, err := m.look(ctx)
		if err == nil && !now.Running() {
			err = fmt.Errorf("%w: %s", provider.ErrNotServing, now.condition())
		}
		if err == nil {
			text, err = m.client.Kubeconfig(ctx, now.ID)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// The parser's error could quote a key.
	parsed, err := clientcmd.RESTConfigFromKubeConfig([]byte(text))
	if err != nil {
		return nil, errors.New("what DECORT gave as the cluster's kubeconfig is not one")
	}
	return kube.Retarget([]byte(text), m.Label, parsed.Host)
}

func (m *managed) Connect(ctx context.Context) (*rest.Config, error) {
	kubeconfig, err := m.Kubeconfig(ctx, provider.Identity{})
	if err != nil {
		return nil, err
	}
	return clientcmd.RESTConfigFromKubeConfig(kubeconfig)
}

func (m *managed) Status(ctx context.Context) (provider.ManagedStatus, error) {
	var report *Report
	err := provider.ErrNotServing
	if !m.seen.gone() {
		report, err = m.Report(ctx)
	}
	if errors.Is(err, provider.ErrNotServing) {
		outputs, err := json.Marshal(map[string]string{"status": m.seen.Status})
		return provider.ManagedStatus{Outputs: outputs}, err
	}
	if err != nil {
		return provider.ManagedStatus{}, err
	}
	outputs, err := outputsOf(*report)
	return provider.ManagedStatus{Nodes: m.nodesOf(report), Outputs: outputs}, err
}

func (m *managed) nodesOf(report *Report) (nodes []provider.ManagedNode) {
	add := func(pool string, masters bool, group Machines) {
		for _, n := range group.Nodes {
			node := provider.ManagedNode{Name: n.Name, Pool: pool, ControlPlane: masters, Address: n.address()}
			if n.TechStatus != api.Started {
				node.Problem = "its machine is " + n.TechStatus
			}
			nodes = append(nodes, node)
		}
	}
	add(m.MastersPool, true, report.Masters.Machines)
	pools := m.record().Groups
	for _, group := range report.Workers {
		add(cmp.Or(pools[group.Name].Pool, group.Name), false, group.Machines)
	}
	return nodes
}

func (n NodeReport) address() string {
	if len(n.Interfaces) == 0 {
		return n.VINSAddress
	}
	return n.Interfaces[0].Address
}

// outputsOf returns a report with the kubeconfig's credentials taken out.
func outputsOf(report Report) (json.RawMessage, error) {
	text := report.Kubeconfig
	report.Kubeconfig = ""
	if kubeconfig, err := clientcmd.Load([]byte(text)); err == nil && len(kubeconfig.Clusters) > 0 {
		for name := range kubeconfig.AuthInfos {
			kubeconfig.AuthInfos[name] = clientcmdapi.NewAuthInfo()
		}
		data, err := clientcmd.Write(*kubeconfig)
		if err != nil {
			return nil, err
		}
		report.Kubeconfig = string(data)
	}
	return json.Marshal(report)
}
