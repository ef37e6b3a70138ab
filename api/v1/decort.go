package v1

// DECORT holds the settings of the decort provider. Credentials come from the DECORT_ variables.
type DECORT struct {
	// The id of the resource group.
	ResourceGroupID int `json:"resourceGroupID"`
	// The id of the catalogue item, which fixes the version of Kubernetes and the nodes' images.
	CatalogItemID int `json:"catalogItemID"`
	// The cluster's name on the platform, which can change. The default is the file's name.
	Name string `json:"name,omitempty"`
	// The cluster's description. On the platform, Strake adds the cluster's id at its end.
	Description string `json:"description,omitempty" strake:"multiline"`
	// A network plugin that kubernetes.cni has no name for, such as weavenet. One of the two is required.
	NetworkPlugin string `json:"networkPlugin,omitempty"`
	// The worker pool that is made together with the cluster. The default is the first by name.
	FirstPool string `json:"firstPool,omitempty"`
	// The id of the external network. By default the platform chooses.
	ExternalNetworkID int `json:"externalNetworkID,omitempty"`
	// Sends the infrastructure's own traffic over the external network alone.
	ExternalNetworkOnly bool `json:"externalNetworkOnly,omitempty"`
	// The id of a private network (ViNS) to join. By default the platform makes one.
	VINSID int `json:"vinsID,omitempty"`
	// The load balancer in front of the control planes.
	LoadBalancer DECORTLoadBalancer `json:"loadBalancer,omitzero"`
	// The certificate of an OpenID Connect provider: PEM text, or the path of a PEM file.
	OIDCCertificate string `json:"oidcCertificate,omitempty" strake:"multiline"`
	// Deletes the cluster for good. By default it goes to the recycle bin.
	DeletePermanently bool `json:"deletePermanently,omitempty"`
	// How long each operation may take.
	Timeouts DECORTTimeouts `json:"timeouts,omitzero"`

	// The controller's URL, without /restmachine. DECORT_CONTROLLER_URL takes its place where that is set.
	ControllerURL string `json:"controllerURL,omitempty"`
	// The sign-on service's URL, for decs3o and bvs. DECORT_OAUTH2_URL takes its place where that is set.
	OAuth2URL string `json:"oauth2URL,omitempty"`
	// decs3o, bvs, jwt or legacy. By default it follows from the credentials that are set.
	Authenticator DECORTAuthenticator `json:"authenticator,omitempty"`
	// The OpenID Connect realm, for bvs. DECORT_DOMAIN takes its place where that is set.
	Domain string `json:"domain,omitempty"`
	// A private CA of the controller and the sign-on service: PEM text, or the path of a PEM file.
	CACertificate string `json:"caCertificate,omitempty" strake:"multiline"`
	// Accepts any certificate from them, so that anyone in between can read the credentials. Prefer caCertificate.
	AllowUnverifiedTLS bool `json:"allowUnverifiedTLS,omitempty"`
}

// DECORTAuthenticator is a way to log in to a DECORT platform.
type DECORTAuthenticator string

// The ways to log in.
const (
	DECORTDECS3O DECORTAuthenticator = "decs3o"
	DECORTBVS    DECORTAuthenticator = "bvs"
	DECORTJWT    DECORTAuthenticator = "jwt"
	DECORTLegacy DECORTAuthenticator = "legacy"
)

// Options lists the ways.
func (DECORTAuthenticator) Options() []string {
	return options(DECORTDECS3O, DECORTBVS, DECORTJWT, DECORTLegacy)
}

// DECORTLoadBalancer describes the load balancer of a cluster on DECORT.
type DECORTLoadBalancer struct {
	// The default is true. With false, every node gets an address in the external network.
	Enabled *bool `json:"enabled,omitempty"`
	// Runs it on two machines that share an address.
	HighlyAvailable bool `json:"highlyAvailable,omitempty"`
	// Its kernel settings, which it takes at boot.
	Sysctls map[string]string `json:"sysctls,omitempty"`
}

// DECORTTimeouts bound the operations on a cluster or a worker group.
type DECORTTimeouts struct {
	// The default is default, or else 30m.
	Create Duration `json:"create,omitempty"`
	// The default is default, or else 5m.
	Read Duration `json:"read,omitempty"`
	// The default is default, or else 30m.
	Update Duration `json:"update,omitempty"`
	// The default is default, or else 30m.
	Delete Duration `json:"delete,omitempty"`
	// The limit for each operation that has none of its own.
	Default Duration `json:"default,omitempty"`
}

// DECORTPool holds the settings of a pool that only DECORT has.
type DECORTPool struct {
	// The worker group's name on the platform, of three characters or more. The default is the pool's name.
	GroupName string `json:"groupName,omitempty"`
	// The id of the storage endpoint (SEP) for the nodes' disks. The default is that of the image.
	StorageEndpointID int `json:"storageEndpointID,omitempty"`
	// A pool of that storage endpoint. By default the platform chooses.
	StoragePool string `json:"storagePool,omitempty"`
}
