let llem = import "llem.ncl" in
let served = { engine = { kind = 'vllm, model = "m" }, workload = { requests = 2, max_tokens = 4 } } in
let options = { image = "the-image", cache = "cache" } in
{
  name = "released-containers",
  execution = { cycles = 2, order = 'interleave },
  experiments = [
    llem.docker options (served & { name = "a" }),
    llem.podman
      (options & { mounts = ["/models"], args = ["--env", "A=1"] })
      (served & { name = "b", env.MODE = "fast", cleanup = ["true"], engine.launcher = ["nice"] }),
    llem.apptainer options (served & { name = "c", prepare = ["sh", "-c", "[ $LLEM_CYCLE = 1 ] || [ -e go ] || sleep 600"] }),
  ],
}
