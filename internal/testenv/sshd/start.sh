#!/bin/bash
# start.sh DIR: run sshd until stdin ends, as the first process of new mount and process namespaces.
set -euo pipefail
[ "$$" = 1 ]
dir=$1

for folder in /run /var/log /var/lib/sudo; do
  mount -t tmpfs -o mode=755 tmpfs "$folder"
done
mount --bind "$dir/ssh" /etc/ssh
mount --bind "$dir/sbin" /usr/local/sbin
mkdir -p /run/sshd /run/etc /run/home
cd /run/etc

cat >chatty <<'END'
#!/bin/sh
echo "Welcome, and mind the gap"
exec /bin/sh "$@"
END
chmod 755 chatty
cat >passwd <<'END'
root:x:0:0::/run/home:/bin/bash
sshd:x:100:65534::/run/sshd:/usr/sbin/nologin
admin:x:61001:65534::/run/home:/bin/sh
asked:x:61002:65534::/run/home:/bin/sh
chatty:x:61003:65534::/run/home:/run/etc/chatty
jump:x:61004:65534::/run/home:/usr/sbin/nologin
END
sed 's/:.*/:*:20000:0:99999:7:::/' passwd >shadow
cat >sudoers <<'END'
Defaults env_reset, use_pty, !fqdn, !syslog
admin, chatty ALL=(ALL) NOPASSWD: ALL
asked ALL=(ALL) ALL
END
chmod 440 sudoers
for file in passwd shadow sudoers; do
  mount --bind "$file" "/etc/$file"
done

/usr/local/sbin/systemctl start ssh.service
echo ready
read -r _ || true
