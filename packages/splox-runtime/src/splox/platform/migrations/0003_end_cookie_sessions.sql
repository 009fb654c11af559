-- These sessions were cookies, which browsers go on sending to every port of the host.
DELETE FROM tokens WHERE parent_id IS NOT NULL;
