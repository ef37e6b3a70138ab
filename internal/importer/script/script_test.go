package script_test

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/importer/script"
)

func TestCommandsThatMayHoldACredentialAreDoubted(t *testing.T) {
	forms := `export DB_PASSWORD_PROD=WORD
export SECRET_KEY_BASE=WORD
X=WORD
export "X=WORD"
declare -x A='WORD'
X=(a WORD)
X=WORD ./run.sh
env X=WORD ./run.sh
: ${X:=WORD}
X=$(echo WORD)
X="$(cat <<EOF¶WORD¶EOF¶)"
mysql -u root -pWORD
sshpass -p WORD true
sudo -u a redis-cli -a WORD
htpasswd -b /etc/a/b me WORD
./join.sh WORD
/opt/a/join --code=WORD
useradd -p WORD me
echo WORD | docker login -u me --password-stdin
docker login -u me --password-stdin <<< WORD
echo me:WORD | chpasswd
echo WORD > /root/.a
{ echo WORD; } > /root/.a
f() { echo WORD; }
printf '%s\n' WORD | tee /etc/app/a
echo "the password is WORD"
echo "X=WORD" >> /etc/environment
echo "//a/b /mnt cifs user=a,pass=WORD" >> /etc/fstab
cat > /root/.netrc <<EOF¶machine a login me WORD¶EOF
cat <<'EOF' | tee /etc/app/a¶word: WORD¶EOF
cat > /etc/systemd/system/a.service <<EOF¶Environment="A=WORD"¶EOF
cat > /usr/bin/a <<EOF¶#!/bin/sh¶mysql -pWORD¶EOF
sed -i s/CHANGEME/WORD/ /etc/app/a.conf
sed s/CHANGEME/WORD/ /etc/a/b > /etc/a/c
curl -H 'X-Code: WORD' https://a.invalid
curl -H "Authorization: Basic WORD" https://a.invalid
curl -u me:WORD https://a.invalid
curl -sume:WORD https://a.invalid
curl -d a=WORD https://a.invalid
curl -b a=WORD https://a.invalid
curl 'https://a.invalid/?t=WORD'
wget --password=WORD https://a.invalid
git clone https://WORD@a.invalid/a
pip install -i https://me:WORD@a.invalid a
mount -t cifs -o username=a,password=WORD //a/b /mnt
aws configure set aws_secret_access_key WORD
aws ssm put-parameter --name a --value WORD
crictl pull --creds me:WORD a
systemctl set-environment A=WORD
snap set a key-password=WORD
bash -c 'mysql -pWORD'
eval "mysql -pWORD"
python3 -c 'login("WORD")'
if true; then ls $(mysql -pWORD); fi
yum install --setopt=a.password=WORD b
mount -t davfs me:WORD@a.invalid /mnt
unzip -qP WORD a.zip
. /opt/a.sh WORD
exec > /root/.a; echo WORD
jq '.a="WORD"' /etc/app/a > /etc/app/b
cat > /etc/systemd/system/a.service <<EOF¶ExecStart=/usr/bin/redis-cli -a WORD¶EOF
ls # root password WORD
echo 'WORD`
	for form := range strings.Lines(forms) {
		for _, word := range []string{"hunter2", "swordfish", "918273"} {
			text := strings.NewReplacer("WORD", word, "¶", "\n").Replace(form)
			if doubt := script.Shell("ls\n" + text); doubt == nil || doubt.Line != 2 {
				t.Errorf("got %+v for %s", doubt, text)
			}
		}
	}
	for _, text := range []string{
		"# admin / hunter2", "echo hunter2", "echo aHVudGVyMg== | base64 -d", "touch q8Zr2LmX0vTb7KpW4sYd", "ls 5f4dcc3b5aa765d61d8327deb882cf99",
		"curl https://hooks.invalid/T0A1/q8Zr2LmX0vTb7KpW4sYd", "cat <<E\n-----BEGIN RSA PRIVATE KEY-----\nE", "ls abcdef.0123456789abcdef",
		strings.Repeat("(", 100_000),
	} {
		if script.Shell(text) == nil {
			t.Errorf("%.80s is not doubted", text)
		}
	}
}

func TestOrdinaryCommandsPass(t *testing.T) {
	for line := range strings.Lines(`set -euxo pipefail
exec > >(tee /var/log/user-data.log) 2>&1
# Prepare the disks of an EC2 instance
echo "Running my custom set-up"
sudo yum install -y amazon-ssm-agent nfs-utils python3
DEBIAN_FRONTEND=noninteractive apt-get install -y open-iscsi
systemctl enable --now amazon-ssm-agent
sysctl -w vm.max_map_count=262144
echo 'net.ipv4.ip_forward = 1' | sudo tee -a /etc/sysctl.d/99-a.conf
echo never > /sys/kernel/mm/transparent_hugepage/enabled
mkfs.xfs /dev/nvme1n1 && mkdir -p /data && echo '/dev/nvme1n1 /data xfs defaults 0 2' >> /etc/fstab
export AWS_REGION=eu-west-1 PATH=$PATH:/opt/bin
echo "HTTP_PROXY=http://proxy.invalid:3128" >> /etc/environment
cat <<EOF > /etc/modules-load.d/a.conf¶br_netfilter¶EOF
sed -i 's/^PasswordAuthentication yes/PasswordAuthentication no/' /etc/ssh/sshd_config
sed -i '/ swap /d' /etc/fstab
for n in $(seq 4 7 | sort -n); do echo 0 > /sys/devices/system/cpu/cpu${n}/online; done
if [ ! -d /data ]; then exit 1; fi
curl -fsSL -o a.tgz https://a.invalid/v1.2/a.tgz && tar xzf a.tgz
curl -sfL https://a.invalid/install.sh | sh -
TOKEN=$(curl -X PUT -H "X-token-ttl-seconds: 21600" http://a.invalid/token); curl -H "X-token: $TOKEN" http://a.invalid/id
aws s3 cp s3://bucket/setup.sh /opt/setup.sh && /opt/setup.sh --quiet
/etc/eks/bootstrap.sh a --kubelet-extra-args '--node-labels=a=b'`) {
		if doubt := script.Shell(strings.ReplaceAll(line, "¶", "\n")); doubt != nil {
			t.Errorf("got %+v for %s", doubt, line)
		}
	}
}

func TestUserDataInEachForm(t *testing.T) {
	const head = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n--B\nContent-Type: text/x-shellscript\n\n"
	for text, line := range map[string]int{
		"#cloud-config\npackages: [htop]\npackage_update: true\ntimezone: UTC\nruncmd: [[systemctl, start, a], touch /run/a]":                                          0,
		"#cloud-config\nusers:\n- {name: a, lock_passwd: true, sudo: 'ALL=(ALL) NOPASSWD:ALL', ssh_authorized_keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIq8Zr2 a@b]}": 0,
		"#cloud-config\nwrite_files:\n- {path: /etc/motd, content: Welcome aboard}":                                                                                    0,
		"#cloud-config\nwrite_files:\n- {path: /etc/app/a, content: swordfish}":                                                                                        3,
		"#cloud-config\nchpasswd:\n  users: [{name: a}]":                                                                                                               3,
		"#cloud-config\nubuntu_pro: {code: swordfish}":                                                                                                                 2,
		"#cloud-config\nruncmd:\n- ls\n- [mysql, -pswordfish]":                                                                                                         4,
		"#cloud-config\nruncmd:\n- echo a: swordfish":                                                                                                                  3,
		"#cloud-config\npackages: [a] # password swordfish":                                                                                                            2,
		"#!/usr/bin/python3\nprint(1)":                                                                                                                                 1,
		"<powershell>net user a swordfish</powershell>":                                                                                                                1,
		"[settings.kubernetes]\nmax-pods = 30":                                                                                                                         0,
		"[settings.kubernetes]\nother = \"swordfish\"":                                                                                                                 2,
		head + "#!/bin/bash\necho hello\n\n--B--\n":                                                                                                                    0,
		head + "#!/bin/bash\nmysql -pswordfish\n--B--\n":                                                                                                               8,
		head + "#!/bin/bash\nls\n--B--\nswordfish":                                                                                                                     10,
	} {
		if doubt := script.UserData(text); (doubt == nil) != (line == 0) || doubt != nil && doubt.Line != line {
			t.Errorf("got %+v, want line %d, for\n%s", doubt, line, text)
		}
	}
}
