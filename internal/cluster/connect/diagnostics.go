package connect

// Diagnostics is what a support archive asks of the API.
type Diagnostics interface{}
