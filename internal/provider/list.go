package provider

// Listed is a cluster on this computer, as `strake list` shows it.
type Listed struct {
	Name     string      `json:"name"`
	State    ListedState `json:"state"`
	Machines int         `json:"machines"`
	Running  int         `json:"running"`
	// File is the cluster file that was applied last, and Folder the one that holds it. Both may be unknown.
	File   string `json:"file,omitempty"`
	Folder string `json:"folder,omitempty"`
}

// ListedState says how many of a cluster's machines run. It says nothing of Kubernetes.
type ListedState string

// The states.
const (
	ListedRunning  ListedState = "running"
	ListedDegraded ListedState = "degraded"
	ListedStopped  ListedState = "stopped"
	// ListedVolumes is a destroyed cluster that has kept volumes.
	ListedVolumes ListedState = "volumes-only"
	// ListedDamaged is a cluster with a record that cannot be read.
	ListedDamaged ListedState = "damaged"
)
