# A sweep as a KubeRay job. It needs KubeRay 1.6 or later, for authOptions. Its fields were read
# against KubeRay's API types, and it has not been run. Fill in the lines marked EDIT, then:
# kubectl apply -f cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raysbr-sweep
spec:
  # EDIT. A retried job continues the sweep from the volume.
  entrypoint: python -m raysbr.sweep dcmi --address auto --out /shared/runs
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray-head
              image: &image IMAGE  # EDIT: one with `pip install -c constraints.txt .`
              env: &env [{name: RAY_USAGE_STATS_ENABLED, value: "0"}]
              resources: {limits: {cpu: "2", memory: 8Gi}}
              volumeMounts: &mounts [{name: shared, mountPath: /shared}]
          volumes: &volumes
            - name: shared
              persistentVolumeClaim: {claimName: CLAIM}  # EDIT: a ReadWriteMany claim
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: *image
                env: *env
                resources: {limits: {cpu: "4", memory: 16Gi}}
                volumeMounts: *mounts
            volumes: *volumes
