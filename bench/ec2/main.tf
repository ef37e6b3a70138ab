# The same work as cluster.yaml, in the form that costs OpenTofu the fewest calls: rules, routes and the data
# disk are inline. The endpoint and credentials come from the environment.
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

provider "aws" {
  region = "us-east-1"
}

variable "machines" {
  type = number
}

data "aws_ami" "image" {
  owners      = ["136693071363"]
  name_regex  = "^debian-13-amd64-2"
  most_recent = true
}

resource "aws_vpc" "bench" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_internet_gateway" "bench" {
  vpc_id = aws_vpc.bench.id
}

resource "aws_subnet" "bench" {
  vpc_id                  = aws_vpc.bench.id
  availability_zone       = "us-east-1a"
  cidr_block              = "10.0.0.0/19"
  map_public_ip_on_launch = true
}

resource "aws_route_table" "bench" {
  vpc_id = aws_vpc.bench.id
  route {
    gateway_id = aws_internet_gateway.bench.id
    cidr_block = "0.0.0.0/0"
  }
}

resource "aws_route_table_association" "bench" {
  route_table_id = aws_route_table.bench.id
  subnet_id      = aws_subnet.bench.id
}

resource "aws_security_group" "bench" {
  vpc_id = aws_vpc.bench.id
  ingress {
    cidr_blocks = ["198.51.100.0/24"]
    protocol    = "tcp"
    from_port   = 22
    to_port     = 22
  }
  ingress {
    cidr_blocks = ["198.51.100.0/24"]
    protocol    = "tcp"
    from_port   = 6443
    to_port     = 6443
  }
}

resource "aws_instance" "bench" {
  count                  = var.machines
  instance_type          = "t3.medium"
  ami                    = data.aws_ami.image.id
  subnet_id              = aws_subnet.bench.id
  vpc_security_group_ids = [aws_security_group.bench.id]
  tags                   = { Name = "bench-nodes-${count.index + 1}" }
  ebs_block_device {
    volume_type = "gp3"
    volume_size = 50
    device_name = "/dev/sdf"
  }
}
