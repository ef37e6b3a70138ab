package connect

// Secrets rewrites them.
type Secrets interface{}

// EtcdSecrets reads them.
type EtcdSecrets interface{}
