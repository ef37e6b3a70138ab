package node

// Diagnostics reads what helps to find a fault.
type Diagnostics interface{}
