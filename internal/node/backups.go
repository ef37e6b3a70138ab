package node

// Backups are those that a control plane makes on a schedule.
type Backups interface{}
