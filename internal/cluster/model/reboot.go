package model

// Reboot is an op.
type Reboot struct{ op }
