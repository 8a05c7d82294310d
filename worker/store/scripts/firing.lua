-- The newest alerts that began in a window, each as JSON. It has `ends_at`, in epoch seconds, if it has resolved.
local found = redis.call('ZREVRANGEBYSCORE', KEY.FIRING .. arg.cluster, arg.last, arg.first, 'LIMIT', 0, arg.most)
for i, text in ipairs(found) do
    local alert = cjson.decode(text)
    local ended = redis.call('HGET', KEY.THREAD .. alert.thread_id, 'resolved:' .. alert.fingerprint)
    if ended then
        alert.ends_at = ended / 1000
        found[i] = cjson.encode(alert)
    end
end
return found
