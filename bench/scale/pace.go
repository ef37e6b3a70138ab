package main

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// pace does a small, fixed piece of work again and again until ctx ends, and returns the mean CPU time of one.
// On a shared computer the same work takes half as long again from one minute to the next, so sizes are compared in
// this unit.
func pace(ctx context.Context) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	words := make([]string, 2000)
	var spent time.Duration
	for n, tick := time.Duration(1), time.Tick(20*time.Millisecond); ; n++ {
		began := threadTime()
		// Like Strake's own work, this is part parsing and part cryptography.
		data, _ := json.Marshal(words)
		_ = json.Unmarshal(data, &words)
		ed25519.Sign(key, data)
		spent += threadTime() - began
		select {
		case <-ctx.Done():
			return spent / n
		case <-tick:
		}
	}
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // Every thread has that clock.
	return time.Duration(now.Nano())
}
