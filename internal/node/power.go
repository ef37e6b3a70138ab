package node

// Power restarts a machine from the inside.
type Power interface{}
