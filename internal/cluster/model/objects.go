package model

// RepairObjects is an op.
type RepairObjects struct{ op }
