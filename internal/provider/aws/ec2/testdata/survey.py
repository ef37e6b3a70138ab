"""Print what moto holds, apart from what it starts with."""

import json
import sys

import boto3

ec2, elb, s3 = (boto3.client(service) for service in ("ec2", "elbv2", "s3"))
if "make-bucket" in sys.argv:
    s3.create_bucket(Bucket="states", CreateBucketConfiguration={"LocationConstraint": ec2.meta.region_name})


def name(thing):
    return {tag["Key"]: tag["Value"] for tag in thing.get("Tags", [])}.get("Name", "unnamed")


def size(instance):
    (info,) = ec2.describe_instance_types(InstanceTypes=[instance["InstanceType"]])["InstanceTypes"]
    return f"{info['VCpuInfo']['DefaultVCpus']}x{info['MemoryInfo']['SizeInMiB']}"


def ports(group):
    return " ".join(sorted({"all" if rule["IpProtocol"] == "-1" else str(rule["FromPort"]) for rule in group["IpPermissions"]}))


def targets(listener):
    health = elb.describe_target_health(TargetGroupArn=listener["DefaultActions"][0]["TargetGroupArn"])
    return " ".join(sorted(names[target["Target"]["Id"]] for target in health["TargetHealthDescriptions"]))


instances = [i for r in ec2.describe_instances()["Reservations"] for i in r["Instances"] if i["State"]["Name"] != "terminated"]
names = {i["InstanceId"]: name(i) for i in instances}
found = {
    "Instances": [f"{name(i)} {size(i)} {i['Placement']['AvailabilityZone']}" for i in instances],
    "Volumes": [f"{name(v)} {v['Size']}" for v in ec2.describe_volumes()["Volumes"]],
    "Network": [f"vpc {v['CidrBlock']}" for v in ec2.describe_vpcs()["Vpcs"] if not v["IsDefault"]]
    + [f"subnet {s['CidrBlock']}" for s in ec2.describe_subnets()["Subnets"] if not s["DefaultForAz"]]
    + [f"gateway {name(g)}" for g in ec2.describe_internet_gateways()["InternetGateways"] if g.get("Tags")]
    + [f"routes {name(t)}" for t in ec2.describe_route_tables()["RouteTables"] if t.get("Tags")]
    + [f"group {name(g)} {ports(g)}" for g in ec2.describe_security_groups()["SecurityGroups"] if g["GroupName"] != "default"],
    "Balancers": [
        f"{listener['Port']} {targets(listener)}"
        for balancer in elb.describe_load_balancers()["LoadBalancers"]
        for listener in elb.describe_listeners(LoadBalancerArn=balancer["LoadBalancerArn"])["Listeners"]
    ]
    + [f"loose {g['TargetGroupName']}" for g in elb.describe_target_groups()["TargetGroups"] if not g.get("LoadBalancerArns")],
    "State": [item["Key"] for item in s3.list_objects_v2(Bucket="states").get("Contents", [])],
}
json.dump({kind: sorted(lines) for kind, lines in found.items()}, sys.stdout)
