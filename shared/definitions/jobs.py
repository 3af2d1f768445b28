"""Models of the activities that start a job on another service, and of those services."""

from typing import Any, ClassVar, Literal

from shared.definitions.identity import Identity
from shared.definitions.pipeline import Reference
from shared.definitions.settings import Json, Settings

NodeSize = Literal["Small", "Medium", "Large", "XLarge", "XXLarge", ""]


class DatabricksLogin(Identity, kw_only=True):
    domain: str = ""
    access_token: str = ""
    authentication: Literal["MSI", "AccessToken", "UserAssignedManagedIdentity"] | None = None
    workspace_resource_id: str = ""


class DatabricksService(DatabricksLogin, kw_only=True):
    accepted = ("clusterOption",)
    existing_cluster_id: str = ""
    instance_pool_id: str = ""
    policy_id: str = ""
    data_security_mode: str = ""
    new_cluster_version: str = ""
    new_cluster_num_of_worker: str = ""
    new_cluster_node_type: str = ""
    new_cluster_driver_node_type: str = ""
    new_cluster_spark_conf: dict[str, str] = {}
    new_cluster_spark_env_vars: dict[str, str] = {}
    new_cluster_custom_tags: dict[str, str] = {}
    new_cluster_log_destination: str = ""
    new_cluster_init_scripts: list[str] = []
    new_cluster_enable_elastic_disk: bool | None = None


class DatabricksNotebook(Settings):
    notebook_path: str
    base_parameters: Json = {}
    libraries: list[Json] = []


class DatabricksPython(Settings):
    python_file: str
    parameters: list[Any] = []
    libraries: list[Json] = []


class DatabricksJar(Settings):
    main_class_name: str
    parameters: list[Any] = []
    libraries: list[Json] = []


class DatabricksJob(Settings):
    job_id: int
    job_parameters: Json = {}


class SynapseService(Identity, kw_only=True):
    accepted = ("workspaceResourceId",)
    endpoint: str = ""
    authentication: Literal["MSI"] | None = None


class NotebookParameter(Settings):
    value: Any = None
    type: str = "string"


class SparkSession(Settings, kw_only=True):
    executor_size: NodeSize = ""
    driver_size: NodeSize = ""
    num_executors: int | None = None
    conf: Json = {}
    configuration_type: Literal["Default", "Customized", "Artifact"] | None = None
    target_spark_configuration: Reference | None = None
    spark_config: Json = {}


class SynapseNotebook(SparkSession, kw_only=True):
    accepted = ("snapshot",)
    notebook: Reference
    spark_pool: Reference | None = None
    parameters: dict[str, NotebookParameter] = {}


class SynapseSparkJob(SparkSession, kw_only=True):
    spark_job: Reference
    target_big_data_pool: Reference | None = None
    file: str = ""
    class_name: str = ""
    args: list[Any] | None = None
    files: list[str] = []
    files_v2: list[str] = []
    python_code_reference: list[str] = []
    scan_folder: Literal[False] = False


class FabricService(Identity, kw_only=True):
    """Headrace's own type. `items` maps the logical ids of a Git export to those of the deployed items."""

    endpoint: str = "https://api.fabric.microsoft.com"
    power_bi_endpoint: str = "https://api.powerbi.com"
    workspace_id: str = ""
    items: dict[str, str] = {}


class FabricNotebook(Settings):
    accepted = ("sessionTag", "capacityId")
    notebook_id: str
    workspace_id: str = ""
    parameters: dict[str, NotebookParameter] = {}


class FabricDataflow(Settings):
    dataflow_id: str
    workspace_id: str = ""
    parameters: dict[str, NotebookParameter] = {}
    dataflow_type: Literal["DataflowFabric"] = "DataflowFabric"
    notify_option: Literal["NoNotification"] = "NoNotification"


class ModelRefresh(Settings):
    accepted = ("method", "operationType")
    dataset_id: str
    group_id: str = ""
    workspace_id: str = ""
    type: str = "Full"
    commit_mode: str = "Transactional"
    max_parallelism: int | None = None
    retry_count: int | None = None
    objects: list[Json] = []
    wait_on_completion: bool = True


class HDInsightService(Settings):
    accepted = ("encryptedCredential", "fileSystem", "hcatalogLinkedServiceName")
    cluster_uri: str = ""
    cluster_auth_type: Literal["BasicAuth"] = "BasicAuth"
    user_name: str = ""
    password: str = ""
    linked_service_name: Reference | None = None
    is_esp_enabled: Literal[False] = False


class HDInsightActivity(Settings, kw_only=True):
    # The cluster reads its storage with its own keys, and keeps its own logs.
    accepted: ClassVar[tuple[str, ...]] = ("getDebugInfo", "storageLinkedServices")
    arguments: list[Any] = []


class HDInsightSpark(HDInsightActivity, kw_only=True):
    root_path: str
    entry_file_path: str
    spark_job_linked_service: Reference | None = None
    class_name: str = ""
    proxy_user: str = ""
    spark_config: Json = {}


class HDInsightScript(HDInsightActivity, kw_only=True):
    """Hive or Pig."""

    accepted = ("queryTimeout",)  # ADF applies it only to the clusters that `isEspEnabled` names
    script_path: str
    script_linked_service: Reference | None = None
    defines: Json = {}


class HDInsightMapReduce(HDInsightActivity, kw_only=True):
    class_name: str
    jar_file_path: str
    jar_linked_service: Reference | None = None
    jar_libs: list[str] = []
    defines: Json = {}


class HDInsightStreaming(HDInsightActivity, kw_only=True):
    mapper: str
    reducer: str
    input: str
    output: str
    file_paths: list[str] = []
    file_linked_service: Reference | None = None
    combiner: str = ""
    command_environment: list[str] = []
    defines: Json = {}


class BatchService(Identity, kw_only=True):
    account_name: str = ""
    access_key: str = ""
    batch_uri: str = ""
    pool_name: str = ""
    linked_service_name: Reference | None = None


class ReferenceObjects(Settings):
    linked_services: list[Reference] = []
    datasets: list[Reference] = []


class Custom(Settings):
    command: str
    resource_linked_service: Reference | None = None
    folder_path: str = ""
    reference_objects: ReferenceObjects | None = None
    extended_properties: Json = {}
    retention_time_in_days: float = 30
    auto_user_specification: str = ""


class MachineLearningService(Identity, kw_only=True):
    subscription_id: str = ""
    resource_group_name: str = ""
    ml_workspace_name: str = ""
    authentication: Literal["MSI", "ServicePrincipal", "UserAssignedManagedIdentity"] | None = None
    management_endpoint: str = "https://management.azure.com"  # Headrace's own, for other clouds and for stand-ins


class MachineLearningPipeline(Settings):
    ml_pipeline_id: str = ""
    ml_pipeline_endpoint_id: str = ""
    version: str = ""
    experiment_name: str = ""
    ml_pipeline_parameters: Json = {}
    data_path_assignments: Json = {}
    ml_parent_run_id: str = ""
    continue_on_step_failure: bool | None = None


class _PackageLocation(Settings):
    package_path: str
    type: Literal["SSISDB"] = "SSISDB"


class SsisValue(Settings):
    value: Any = None
    is_sensitive: bool = False


class SsisPackage(Settings):
    refused = {
        "executionCredential": "an execution cannot take it; store it once with catalog.set_execution_credential.",
        "logLocation": "a package in SSISDB logs to the catalog.",
    }
    package_location: _PackageLocation
    connect_via: Reference
    runtime: Literal["x64", "x86"] = "x64"
    logging_level: str = "Basic"
    environment_path: str = ""
    project_parameters: dict[str, SsisValue] = {}
    package_parameters: dict[str, SsisValue] = {}
    project_connection_managers: dict[str, dict[str, SsisValue]] = {}
    package_connection_managers: dict[str, dict[str, SsisValue]] = {}
    property_overrides: dict[str, SsisValue] = {}
