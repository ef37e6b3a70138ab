package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Both take the block of authorized_keys for each account.
var (
	// SetUsers makes missing accounts, and takes Strake's keys from all others. Those and their homes stay.
	SetUsers = rpc.Method[map[string]string, rpc.None]{Name: "host.setUsers"}
	// CheckUsers fails if an account or its keys are missing.
	CheckUsers = rpc.Method[map[string]string, rpc.None]{Name: "host.checkUsers", ReadOnly: true}
)

// usersDir lists the accounts that have Strake's lines, so that one which leaves the file loses its keys.
const usersDir = Dir + "/users"

type account struct {
	uid, gid int
	groups   []int
	home     string
}

func (a account) keysFile() string { return filepath.Join(a.home, ".ssh/authorized_keys") }

// entry returns the fields of a line of passwd or group, or nil. getent also knows the accounts of a directory service.
func entry(ctx context.Context, database, key string) []string {
	out, err := system.Run(ctx, "getent", database, "--", key)
	if fields := strings.Split(strings.TrimSpace(string(out)), ":"); err == nil && len(fields) >= 4 {
		return fields
	}
	return nil
}

func nameAndNumber(ctx context.Context, database string, id uint32) [2]string {
	number := strconv.FormatUint(uint64(id), 10)
	if id == 0 {
		return [2]string{"root", number}
	}
	if fields := entry(ctx, database, number); fields != nil {
		return [2]string{fields[0], number}
	}
	return [2]string{number, number}
}

// ownerIDs reads USER or USER:GROUP, as chown does. Without a group, the result is -1.
func ownerIDs(ctx context.Context, owner string) (uid, gid int, err error) {
	id := func(database, what, name string) (int, error) {
		switch number, err := strconv.Atoi(name); {
		case name == "":
			return -1, nil
		case name == "root" || err == nil:
			return number, nil
		}
		if fields := entry(ctx, database, name); fields != nil {
			return strconv.Atoi(fields[2])
		}
		return 0, fmt.Errorf("invalid %s: the host has no %q", what, name)
	}
	user, group, _ := strings.Cut(owner, ":")
	uid, userErr := id("passwd", "user", user)
	gid, groupErr := id("group", "group", group)
	return uid, gid, errors.Join(userErr, groupErr)
}

func lookUp(ctx context.Context, name string) (account, error) {
	fields := entry(ctx, "passwd", name)
	if len(fields) < 6 {
		return account{}, fmt.Errorf("the account %s is missing", name)
	}
	groups, err := system.Run(ctx, "id", "-G", "--", name)
	if err != nil {
		return account{}, err
	}
	var ids []int
	for _, word := range append(fields[2:4:4], strings.Fields(string(groups))...) {
		id, err := strconv.Atoi(word)
		if err != nil {
			return account{}, fmt.Errorf("the account %s: %w", name, err)
		}
		ids = append(ids, id)
	}
	return account{uid: ids[0], gid: ids[1], groups: ids[2:], home: fields[5]}, nil
}

func setUsers(ctx context.Context, blocks map[string]string) error {
	for _, mark := range glob(usersDir + "/*") {
		name := filepath.Base(mark)
		if _, wanted := blocks[name]; wanted {
			continue
		}
		if entry(ctx, "passwd", name) != nil {
			if err := writeKeys(ctx, name, ""); err != nil {
				return err
			}
		}
		if err := os.Remove(mark); err != nil {
			return err
		}
	}
	return each(ctx, slices.Sorted(maps.Keys(blocks)), func(ctx context.Context, name string) error {
		if err := errors.Join(addUser(ctx, name), os.MkdirAll(usersDir, 0o755), setMark(filepath.Join(usersDir, name))); err != nil {
			return err
		}
		return writeKeys(ctx, name, blocks[name])
	})
}

func addUser(ctx context.Context, name string) error {
	if entry(ctx, "passwd", name) != nil {
		return nil
	}
	// No password matches *. The default, !, would also have sshd refuse the keys where it does not use PAM.
	args := []string{"--create-home", "--shell", "/bin/bash", "--password", "*"}
	if entry(ctx, "group", name) != nil {
		args = append(args, "--gid", name)
	}
	_, err := system.Run(ctx, "useradd", append(args, "--", name)...)
	return err
}

func writeKeys(ctx context.Context, name, block string) error {
	user, err := lookUp(ctx, name)
	if err != nil {
		return err
	}
	return asUser(user, func() error {
		if block != "" {
			if err := os.Mkdir(filepath.Dir(user.keysFile()), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
		return setBlock(user.keysFile(), 0o600, block)
	})
}

func checkUsers(ctx context.Context, blocks map[string]string) error {
	return each(ctx, slices.Sorted(maps.Keys(blocks)), func(ctx context.Context, name string) error {
		user, err := lookUp(ctx, name)
		if err != nil {
			return err
		}
		return asUser(user, func() error { return checkBlock(user.keysFile(), blocks[name]) })
	})
}
