package model

// DefragmentEtcd is an op.
type DefragmentEtcd struct{ op }
