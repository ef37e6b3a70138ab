package remote

import (
	"errors"
	"slices"
)

var errIdle = errors.New("it was not in use")

// use keeps the connection open until done is called. Of those that nothing uses, only the latest few stay open, so
// that open files do not grow with the cluster. The others connect again at their next use.
func (c *Conn) use() (done func()) {
	d := c.dialer
	d.mu.Lock()
	defer d.mu.Unlock()
	c.users++
	d.idle = slices.DeleteFunc(d.idle, func(other *Conn) bool { return other == c })
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if c.users--; c.users > 0 {
			return
		}
		if d.idle = append(d.idle, c); len(d.idle) > d.options.MaxIdle {
			d.idle[0].hangUp(errIdle)
			d.idle = slices.Delete(d.idle, 0, 1)
		}
	}
}
