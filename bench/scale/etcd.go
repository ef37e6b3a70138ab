package main

import (
	"context"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

// etcd answers as a healthy member does to the questions of a plan and a join.
type etcd struct {
	pb.UnimplementedClusterServer
	pb.UnimplementedKVServer
	pb.UnimplementedMaintenanceServer

	server  *grpc.Server
	mu      sync.Mutex
	members []*pb.Member
}

func newEtcd() *etcd {
	e := &etcd{server: grpc.NewServer()}
	pb.RegisterClusterServer(e.server, e)
	pb.RegisterKVServer(e.server, e)
	pb.RegisterMaintenanceServer(e.server, e)
	return e
}

func (e *etcd) add(name, address string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.members = append(e.members, &pb.Member{ID: uint64(1000 + len(e.members)), Name: name, PeerURLs: []string{"https://" + address + ":2380"}})
}

func (e *etcd) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return &pb.MemberListResponse{Members: e.members}, nil
}

func (*etcd) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return &pb.StatusResponse{}, nil
}

func (*etcd) Range(context.Context, *pb.RangeRequest) (*pb.RangeResponse, error) {
	return &pb.RangeResponse{}, nil
}
