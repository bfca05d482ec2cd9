<!-- Beam's Flink job server as a class path. It starts a Flink cluster inside its own JVM. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>han</groupId>
  <artifactId>flink-job-server</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <flink>2.0</flink>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.beam</groupId>
      <artifactId>beam-runners-flink-${flink}</artifactId>
      <version>2.77.0</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.16</version>
    </dependency>
  </dependencies>
</project>
