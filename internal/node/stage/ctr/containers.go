package ctr

import (
	"context"
	"slices"
)

func systemContainer(name string) string {
	return `labels."io.kubernetes.container.name"==` + name + `,labels."io.kubernetes.pod.namespace"==kube-system`
}

// SystemContainers lists the ids of the containers of one name in kube-system, including those that have exited.
func SystemContainers(ctx context.Context, name string) ([]string, error) {
	return command{}.list(ctx, "containers", "ls", "-q", systemContainer(name))
}

// SystemContainerImages lists the images of those containers.
func SystemContainerImages(ctx context.Context, name string) ([]string, error) {
	table, err := command{}.run(ctx, "containers", "ls", systemContainer(name))
	var images []string
	for _, row := range rows(table) {
		images = append(images, row[1])
	}
	return images, err
}

// AnyRunning reports whether one of the containers has a running process.
func AnyRunning(ctx context.Context, ids []string) (bool, error) {
	table, err := command{}.run(ctx, "tasks", "ls")
	return slices.ContainsFunc(rows(table), func(row []string) bool {
		return slices.Contains(ids, row[0]) && row[len(row)-1] == "RUNNING"
	}), err
}

// Terminate sends SIGTERM to those of the containers that are running.
func Terminate(ctx context.Context, ids []string) {
	for _, id := range ids {
		// This fails for a container that has exited.
		_ = run(ctx, "tasks", "kill", "--signal", "SIGTERM", id)
	}
}
